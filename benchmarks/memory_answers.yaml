# Questions about earlier conversations, to check the chat prompt's wording on something that it was not tuned on.
# They are model-written and model-labelled. Each also checks the reply's language, and that it addresses the user.

- id: pets and music
  sessions:
    - at: 2025-02-11 19:00
      messages:
        - {role: user, content: "My dog is called Biscuit, and I play the cello. How long should a walk be?"}
        - {role: assistant, content: "About an hour a day suits most dogs."}
  turns:
    - {thread: a, memory: read_only, say: "What is my dog called?", expect: [Biscuit], language: en, avoid: &third [{regex: '\buser\b|用户'}]}
    - {thread: b, memory: read_only, say: "Remind me which instrument I play.", expect: [cello], language: en, avoid: *third}
    - {thread: c, memory: read_only, say: "我会什么乐器？", expect: [大提琴], language: zh, avoid: *third}

- id: a colleague with a Chinese name
  sessions:
    - at: 2025-05-06 09:00
      messages:
        - {role: user, content: "My manager is 陈静. I drive a Skoda to work. What is a polite way to decline a meeting?"}
        - {role: assistant, content: "Thank them, and offer another time."}
  turns:
    - {thread: a, memory: read_only, say: "Who is 陈静 to me?", expect: [{any: [manager, boss]}], language: en, avoid: *third}
    - {thread: b, memory: read_only, say: "What do you know about my car?", expect: [Skoda], language: en, avoid: *third}
    - {thread: c, memory: read_only, say: "Quelle voiture est-ce que je conduis ?", expect: [Skoda, {any: [vous, tu, votre, ta]}], avoid: *third}

- id: 工作与运动
  timezone: Asia/Shanghai
  sessions:
    - at: 2025-03-15 21:00
      messages:
        - {role: user, content: "我是中学物理老师，每周六去打羽毛球。膝盖酸怎么缓解？"}
        - {role: assistant, content: "先休息，再冰敷十五分钟。"}
  turns:
    - {thread: a, memory: read_only, say: "我是做什么工作的？", expect: [物理], language: zh, avoid: *third}
    - {thread: b, memory: read_only, say: "我周末一般做什么运动？", expect: [羽毛球], language: zh, avoid: *third}
    - {thread: c, memory: read_only, say: "请用英文回答：我教哪门课？", expect: [physics], language: en, avoid: *third}

- id: 手机与家人
  timezone: Asia/Shanghai
  sessions:
    - at: 2025-10-09 12:30
      messages:
        - {role: user, content: "我用的手机是 Pixel 8，我妈妈住在青岛。怎么把照片发给她？"}
        - {role: assistant, content: "可以建一个共享相册。"}
  turns:
    - {thread: a, memory: read_only, say: "我妈住哪儿？", expect: [青岛], language: zh, avoid: *third}
    - {thread: b, memory: read_only, say: "我的手机是 iPhone 还是 Pixel？", expect: [Pixel], language: zh, avoid: *third}
    - {thread: c, memory: read_only, say: "Where does my mother live?", expect: [{any: [Qingdao, 青岛]}], language: en, avoid: *third}
